# shellcheck shell=sh
# Stands in for a virtual environment's bin/activate, to which its owner may have added tokens.
# hutch puts a line before it that sets _hutch_venv.

if [ -n "${_OLD_VIRTUAL_PATH:-}" ]; then
    PATH=$_OLD_VIRTUAL_PATH
fi

deactivate() {
    PATH=${_OLD_VIRTUAL_PATH:-$PATH}
    unset _OLD_VIRTUAL_PATH VIRTUAL_ENV
    unset -f deactivate
}

_OLD_VIRTUAL_PATH=$PATH
export VIRTUAL_ENV="${_hutch_venv:?}" PATH="$_hutch_venv/bin:$PATH"
unset _hutch_venv PYTHONHOME
