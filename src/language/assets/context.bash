# shellcheck shell=bash disable=SC2004,SC2317 # it cannot see into `one_call`
# Keeps a shell's folder, variables and functions between calls: `bash context.bash FOLDER`, where
# FOLDER is for its own files. Requests and answers are those of hutch_context.py.
#
# Each call is a Bash of its own, which loads what the one before saved. So `exit`, `set -e` and a
# timeout end that call as they would end a script, and what was saved outlives them.

# Prints commands that bring back the variable $1. A scalar stops being read-only, so that the
# script that declared it can run again.
__hutch_variable() {
    case $1 in
    __hutch_* | BASH* | COMP_WORDBREAKS | DIRSTACK | EPOCH* | EUID | FUNCNAME | GROUPS) ;;
    HISTCMD | IFS | LINENO | OPTIND | PIPESTATUS | PPID | PWD | RANDOM | SECONDS) ;;
    SHELLOPTS | SHLVL | SRANDOM | UID | _) ;;
    *)
        local __hutch_flags=${!1@a}
        if [[ $__hutch_flags == *r* && $__hutch_flags != *[aA]* ]]; then
            builtin printf 'declare -g%s %s=%q\n' "${__hutch_flags/r/}" "$1" "${!1}"
        else
            builtin declare -p "$1"
        fi
        ;;
    esac
}

__hutch_save() {
    builtin local - __hutch_name __hutch_names
    builtin set +aeuvxC
    [[ $BASHPID == "$$" ]] || return 0
    # What the request set is for this call alone.
    for __hutch_name in "${!__hutch_given[@]}"; do
        if [[ ${!__hutch_name} == "${__hutch_given[$__hutch_name]}" ]]; then
            __hutch_undo+="builtin unset $__hutch_name; ${__hutch_hidden[$__hutch_name]}"$'\n'
        fi
    done
    builtin compgen -v >"$__hutch_after"
    builtin mapfile -t __hutch_names <"$__hutch_after"
    {
        builtin echo "builtin unset $__hutch_inherited"
        for __hutch_name in "${__hutch_names[@]}"; do __hutch_variable "$__hutch_name"; done
        builtin declare -f
        builtin umask -p
        builtin printf '%s\n__hutch_folder=%q\n# whole' "$__hutch_undo" "${__hutch_stay:-$PWD}"
    } >"$__hutch_after"
} 2>/dev/null

__hutch_enter() {
    local assignment name previous=${OLDPWD-}
    builtin cd -- "${__hutch_folder:-.}" 2>/dev/null || :
    OLDPWD=$previous
    for assignment in "${__hutch_env[@]}"; do
        name=${assignment%%=*}
        [[ $name =~ ^[A-Za-z_][A-Za-z0-9_]*$ ]] || continue
        __hutch_hidden[$name]=${!name+declare -x $name=${!name@Q}}
        __hutch_given[$name]=${assignment#*=}
        declare -gx -- "$assignment"
    done
    if [[ $__hutch_cwd ]]; then
        __hutch_stay=$PWD
        builtin cd -- "$__hutch_cwd" || builtin exit
    fi
}

# The script may take the EXIT trap for itself, so the other ways out save too.
exit() {
    builtin set -- "${1-$?}"
    __hutch_save
    builtin exit "$1"
}

# shellcheck disable=SC2016
one_call='declare -A __hutch_given __hutch_hidden
[[ ! -s $__hutch_before ]] || builtin source "$__hutch_before" 2>/dev/null
__hutch_enter
trap "{ __hutch_save; } 2>/dev/null" EXIT
builtin source "$0"
{ exit; } 2>/dev/null'

take_request() {
    local field
    args=() __hutch_env=() __hutch_cwd='' input=/dev/null
    while IFS= read -r -d '' -u 3 field; do
        case $field in
        '') return 0 ;;
        s*) script=${field:1} ;;
        i*) input=${field:1} ;;
        d*) __hutch_cwd=${field:1} ;;
        a*) args+=("${field:1}") ;;
        e*) __hutch_env+=("${field:1}") ;;
        esac
    done
    return 1
}

__hutch_before=$1/state-a __hutch_after=$1/state-b
__hutch_inherited=''
for name in $(compgen -e); do
    [[ $name == PWD || $name == SHLVL ]] || __hutch_inherited+=" $name"
done
functions=$(declare -f __hutch_variable __hutch_save __hutch_enter exit)
unset -f exit
# Our own stderr would report each call that a signal ended.
exec 4>&2 2>/dev/null
trap : INT
while take_request; do
    [[ ! -p $1/1 ]] || exec >"$1/1"
    [[ ! -p $1/2 ]] || exec 4>"$1/2"
    : >"$__hutch_after"
    {
        echo "$functions"
        declare -p __hutch_before __hutch_after __hutch_inherited __hutch_env __hutch_cwd
        echo "$one_call"
    } >"$1/call"
    "$BASH" -c "builtin source ${1@Q}/call" "$script" "${args[@]}" <"$input" 2>&4 3>&- 4>&-
    status=$?
    if [[ $(<"$__hutch_after") == *'# whole' ]]; then
        spare=$__hutch_before __hutch_before=$__hutch_after __hutch_after=$spare
    fi
    : >"$1/renew"
    echo "{\"done\":$status}" >&3
done
