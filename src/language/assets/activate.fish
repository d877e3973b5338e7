# Stands in for a virtual environment's bin/activate.fish, to which its owner may have added tokens.
# hutch puts a line before it that sets _hutch_venv.

if set -q _OLD_VIRTUAL_PATH
    set -gx PATH $_OLD_VIRTUAL_PATH
end

function deactivate
    set -gx PATH $_OLD_VIRTUAL_PATH
    set -e _OLD_VIRTUAL_PATH
    set -e VIRTUAL_ENV
    functions -e deactivate
end

set -g _OLD_VIRTUAL_PATH $PATH
set -e PYTHONHOME
set -gx VIRTUAL_ENV $_hutch_venv
set -gx PATH $VIRTUAL_ENV/bin $PATH
