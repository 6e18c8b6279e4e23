# shellcheck shell=bash
# Sourced ahead of each Bash call of a session. Descriptor 3 is a file that holds the saved state,
# the code and the call's variables, each ended by NUL. The new state is appended to it.

exec 199<&3 3<&-
IFS= read -rd '' -u 199 __cordon_state
IFS= read -rd '' -u 199 __cordon_code
mapfile -d '' -u 199 __cordon_assignments

cd -- "$CORDON_DIRECTORY" || true
unset CORDON_DIRECTORY
shopt -s expand_aliases
eval "$__cordon_state" 2>/dev/null

# A call's variables hide the shell's own for that call alone.
declare -A __cordon_hidden=()
for __cordon_item in "${__cordon_assignments[@]}"; do
    __cordon_name=${__cordon_item%%=*}
    __cordon_hidden[$__cordon_name]=${!__cordon_name+${!__cordon_name@A}}
    export "${__cordon_item?}"
done

# Nothing here forks, so it also works at the process limit.
__cordon_print_state() {
    local __cordon_item __cordon_name __cordon_names=()
    printf 'cd -- %q\n' "$PWD"
    for __cordon_item in "${__cordon_assignments[@]}"; do
        __cordon_name=${__cordon_item%%=*}
        if [[ ${!__cordon_name} == "${__cordon_item#*=}" ]]; then
            unset "$__cordon_name"
            printf '%s\n' "${__cordon_hidden[$__cordon_name]}"
        fi
    done
    for __cordon_item in {A..Z} {a..z} _; do
        eval "__cordon_names+=(\"\${!$__cordon_item@}\")"
    done
    for __cordon_name in "${__cordon_names[@]}"; do
        case $__cordon_name in
        BASH | BASH_* | BASHOPTS | BASHPID | COMP_WORDBREAKS | DIRSTACK | EPOCHREALTIME) ;;
        EPOCHSECONDS | EUID | FUNCNAME | GROUPS | HISTCMD | LINENO | OPTIND | PIPESTATUS | PPID) ;;
        PWD | RANDOM | SECONDS | SHELLOPTS | SHLVL | SRANDOM | UID | _ | __cordon_*) ;;
        *) declare -p "$__cordon_name" ;;
        esac
    done
    shopt -p extglob globstar nullglob dotglob
    unset -f __cordon_print_state __cordon_save __cordon_finish
    declare -f
    alias -p
    umask -p
    printf '\n# end\n'
}

__cordon_save() {
    { set +eux; } 2>/dev/null
    __cordon_print_state >&199 2>/dev/null
}

# For code that ran to its end, and may have put an EXIT trap of its own in place of ours.
__cordon_finish() {
    { local __cordon_status=$?; set +x; } 2>/dev/null
    __cordon_save
    exit "$__cordon_status"
}

trap '{ declare -F __cordon_save >/dev/null && __cordon_save; } 2>/dev/null' EXIT
