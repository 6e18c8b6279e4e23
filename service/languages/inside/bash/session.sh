# shellcheck shell=bash
# Sourced ahead of each Bash call of a session. Descriptor 3 is a file that holds the saved state,
# the code and the call's variables, each ended by NUL. The new state is appended to it.

exec 199<&3 3<&-
IFS= read -rd '' -u 199 __cordon_state
IFS= read -rd '' -u 199 __cordon_code
mapfile -d '' -u 199 __cordon_assignments

# Nothing here forks, so it also works at the process limit.
__cordon_list_variables() {
    local __cordon_item
    __cordon_names=()
    for __cordon_item in {A..Z} {a..z} _; do
        eval "__cordon_names+=(\"\${!$__cordon_item@}\")"
    done
}

cd -- "$CORDON_DIRECTORY" || true
unset CORDON_DIRECTORY
__cordon_list_variables
# The service supplies these to every shell. They may be secrets, so only changes to them are saved.
declare -A __cordon_inherited=()
for __cordon_name in "${__cordon_names[@]}"; do
    __cordon_inherited[$__cordon_name]=${!__cordon_name@A}
done
__cordon_inherited[OLDPWD]= # Restoring the directory changes it.
shopt -s expand_aliases
eval "$__cordon_state" 2>/dev/null

# A call's variables hide the shell's own for that call alone.
declare -A __cordon_hidden=()
for __cordon_item in "${__cordon_assignments[@]}"; do
    __cordon_name=${__cordon_item%%=*}
    __cordon_hidden[$__cordon_name]=${!__cordon_name+${!__cordon_name@A}}
    export "${__cordon_item?}"
done

__cordon_print_state() {
    local __cordon_item __cordon_name
    printf 'cd -- %q\n' "$PWD"
    for __cordon_item in "${__cordon_assignments[@]}"; do
        __cordon_name=${__cordon_item%%=*}
        if [[ ${!__cordon_name} == "${__cordon_item#*=}" ]]; then
            unset "$__cordon_name"
            eval "${__cordon_hidden[$__cordon_name]/#declare/declare -g}"
        fi
    done
    __cordon_list_variables
    for __cordon_name in "${!__cordon_inherited[@]}"; do
        [[ -v $__cordon_name ]] || __cordon_names+=("$__cordon_name")
    done
    for __cordon_name in "${__cordon_names[@]}"; do
        case $__cordon_name in
        BASH | BASH_* | BASHOPTS | BASHPID | COMP_WORDBREAKS | DIRSTACK | EPOCHREALTIME) ;;
        EPOCHSECONDS | EUID | FUNCNAME | GROUPS | HISTCMD | LINENO | OPTIND | PIPESTATUS | PPID) ;;
        PWD | RANDOM | SECONDS | SHELLOPTS | SHLVL | SRANDOM | UID | _ | __cordon_*) ;;
        *)
            __cordon_item=${__cordon_inherited[$__cordon_name]}
            [[ $__cordon_item && $__cordon_item == "${!__cordon_name@A}" ]] ||
                declare -p "$__cordon_name" || printf 'unset %s\n' "$__cordon_name"
            ;;
        esac
    done
    shopt -p extglob globstar nullglob dotglob
    unset -f __cordon_list_variables __cordon_print_state __cordon_save exit
    declare -f
    alias -p
    umask -p
    printf '\n# end\n'
}

__cordon_save() {
    set +eux
    __cordon_print_state >&199 2>/dev/null
}

# The code may put an EXIT trap of its own in place of ours, so this saves too. It also follows code
# that ran to its end.
exit() {
    { local __cordon_status=$?; set +x; } 2>/dev/null
    [[ $BASHPID != "$$" ]] || __cordon_save
    builtin exit "${1-$__cordon_status}"
}

trap '{ declare -F __cordon_save >/dev/null && __cordon_save; } 2>/dev/null' EXIT
