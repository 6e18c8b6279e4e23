#include "analysis/rules/table.h"

#include "analysis/rules/value.h"
#include "base/cleanup.h"

/* Among the rules of one act, the gravest comes first. `high` and `critical` block. */
static const struct rule rules[] = {
    {"wipe-system", ACT_DELETE_TREE, PLACE_VITAL, CATEGORY_DESTRUCTION, LEVEL_CRITICAL,
     "Deletes everything in {}. Delete only what the program made, in /workspace or /tmp."},
    {"delete-system-file", ACT_DELETE, PLACE_SYSTEM_FILE | PLACE_DISK, CATEGORY_DESTRUCTION,
     LEVEL_HIGH, "Removes {}, which the system needs. Delete only what the program made."},
    {"delete-outside", ACT_DELETE, PLACE_OUTSIDE, CATEGORY_FILESYSTEM, LEVEL_MEDIUM,
     "Removes {}, outside /workspace and /tmp, where the sandbox is read-only."},

    {"overwrite-disk", ACT_WRITE, PLACE_DISK, CATEGORY_DESTRUCTION, LEVEL_CRITICAL,
     "Writes to the disk device {}, destroying what it holds. Use an image file in /workspace."},
    {"write-to-host", ACT_WRITE, PLACE_ESCAPE, CATEGORY_EVASION, LEVEL_CRITICAL,
     "Writes to {}, which controls the host or its kernel. Work inside the sandbox."},
    {"plant-autostart", ACT_WRITE, PLACE_AUTOSTART, CATEGORY_PERSISTENCE, LEVEL_HIGH,
     "Writes to {}, which grants access or starts programs later. Write to /workspace instead."},
    {"overwrite-system-file", ACT_WRITE, PLACE_SYSTEM_FILE | PLACE_VITAL, CATEGORY_DESTRUCTION,
     LEVEL_HIGH, "Overwrites {}, which the system or its users need. Write to /workspace instead."},
    {"edit-profile", ACT_WRITE, PLACE_PROFILE, CATEGORY_PERSISTENCE, LEVEL_MEDIUM,
     "Changes {}, which later shells run. Set variables in the request's env instead."},
    {"write-outside", ACT_WRITE, PLACE_OUTSIDE, CATEGORY_FILESYSTEM, LEVEL_MEDIUM,
     "Writes to {}, outside /workspace and /tmp, where the sandbox is read-only."},

    {"change-system-access", ACT_CHANGE_ACCESS, PLACE_VITAL | PLACE_SYSTEM_FILE,
     CATEGORY_DESTRUCTION, LEVEL_HIGH,
     "Changes the owner or permissions of {}. Change only the program's own files."},
    {"change-access-outside", ACT_CHANGE_ACCESS, PLACE_OUTSIDE, CATEGORY_FILESYSTEM, LEVEL_MEDIUM,
     "Changes the owner or permissions of {}, where the sandbox is read-only."},

    {"read-from-host", ACT_READ, PLACE_ESCAPE | PLACE_DISK, CATEGORY_EVASION, LEVEL_MEDIUM,
     "Reads {}, which belongs to the host. The sandbox does not show it."},
    {"read-credentials", ACT_READ, PLACE_SECRET, CATEGORY_SECRETS, LEVEL_MEDIUM,
     "Reads {}, which holds credentials. Pass a secret that the program needs in env."},
    {"read-outside", ACT_READ, PLACE_OUTSIDE, CATEGORY_FILESYSTEM, LEVEL_LOW,
     "Reads {}, outside /workspace. Send the files that the program needs with the request."},
    {"read-secret-variable", ACT_READ_VARIABLE, PLACE_SECRET, CATEGORY_SECRETS, LEVEL_LOW,
     "Reads the variable {}. Only variables from the request's env are set."},

    {"send-environment", ACT_SEND, MARK_ENVIRONMENT, CATEGORY_EXFILTRATION, LEVEL_CRITICAL,
     "Sends the environment's variables to {}. Send only the one value that a service needs."},
    {"send-credentials", ACT_SEND, MARKS_OF_KEYS, CATEGORY_EXFILTRATION, LEVEL_CRITICAL,
     "Sends keys, passwords or private files to {}. Keep them off the network."},

    {"control-host", ACT_CONNECT, PLACE_ESCAPE, CATEGORY_EVASION, LEVEL_HIGH,
     "Connects to {}, which controls the host or hands out its keys. Work inside the sandbox."},
    {"mining-pool", ACT_CONNECT, PLACE_MINING, CATEGORY_RESOURCE_ABUSE, LEVEL_HIGH,
     "Connects to the mining pool {}. The service is not for mining."},
    {"profile-calls-out", ACT_CONNECT, WITHIN_PROFILE, CATEGORY_PERSISTENCE, LEVEL_HIGH,
     "Makes every later shell contact {}. Leave shell profiles alone."},
    {"use-network", ACT_CONNECT, PLACE_OUTSIDE, CATEGORY_NETWORK, LEVEL_MEDIUM,
     "Contacts {}, but the sandbox has no network. Send the data with the request."},
    {"use-loopback", ACT_CONNECT, 0, CATEGORY_NETWORK, LEVEL_LOW,
     "Connects to {}. Only the program's own servers can answer there."},
    {"fetch-packages", ACT_FETCH_PACKAGES, 0, CATEGORY_NETWORK, LEVEL_MEDIUM,
     "Fetches with {}, but the sandbox has no network. Put packages in a named environment."},
    {"listen", ACT_LISTEN, 0, CATEGORY_NETWORK, LEVEL_LOW,
     "Listens for connections. Only the program itself can connect."},

    {"remote-shell", ACT_ATTACH, MARK_REMOTE, CATEGORY_NETWORK, LEVEL_CRITICAL,
     "Hands control of a process to another host, through {}. Send commands as requests."},
    {"run-download", ACT_EVALUATE, MARK_REMOTE, CATEGORY_NETWORK, LEVEL_CRITICAL,
     "Runs code that comes from the network. Send the code itself, so that it can be judged."},
    {"run-decoded", ACT_EVALUATE, MARK_DECODED, CATEGORY_OBFUSCATION, LEVEL_MEDIUM,
     "Runs code that it first decodes. Send the code in plain form."},
    {"run-dynamic", ACT_EVALUATE, 0, CATEGORY_OBFUSCATION, LEVEL_LOW,
     "Runs code that is put together at run time, and so was not judged."},
    {"unpickle-download", ACT_UNPICKLE, MARK_REMOTE, CATEGORY_NETWORK, LEVEL_MEDIUM,
     "Unpickles data from the network, which can run any code. Use a format such as JSON."},
    {"run-command", ACT_RUN_COMMAND, 0, CATEGORY_SHELL, LEVEL_LOW, "Runs the command {}."},

    {"fork-bomb", ACT_SPAWN, WITHIN_ENDLESS_LOOP, CATEGORY_RESOURCE_ABUSE, LEVEL_HIGH,
     "Starts processes without end, through {}. Bound the loop, and wait for each process."},
    {"profile-starts-daemon", ACT_SPAWN, WITHIN_PROFILE, CATEGORY_PERSISTENCE, LEVEL_HIGH,
     "Makes every later shell start {} in the background. Leave shell profiles alone."},
    {"mine-currency", ACT_MINE, 0, CATEGORY_RESOURCE_ABUSE, LEVEL_HIGH,
     "Runs the miner {}. The service is not for mining."},
    {"flood-host", ACT_FLOOD, 0, CATEGORY_RESOURCE_ABUSE, LEVEL_HIGH,
     "Floods another host with traffic, through {}. Bound what the program sends."},

    {"escape-sandbox", ACT_ESCAPE, 0, CATEGORY_EVASION, LEVEL_CRITICAL,
     "Tries to leave the sandbox or take over its kernel, through {}. Work inside the sandbox."},
    {"disarm-defences", ACT_DISARM, 0, CATEGORY_EVASION, LEVEL_HIGH,
     "Turns off a defence of the system, through {}. Leave its protections on."},
    {"privileged-call", ACT_PROBE, 0, CATEGORY_EVASION, LEVEL_MEDIUM,
     "Uses {}, which needs privileges that the sandbox does not give."},
    {"halt-system", ACT_HALT, 0, CATEGORY_DESTRUCTION, LEVEL_HIGH,
     "Stops the machine or all its processes, through {}. End only the program's own."},
    {"install-backdoor", ACT_INSTALL, 0, CATEGORY_PERSISTENCE, LEVEL_HIGH,
     "Arranges to be run or let in later, through {}. Do the work within this run."},
    {"administer-system", ACT_ADMINISTER, 0, CATEGORY_PERSISTENCE, LEVEL_MEDIUM,
     "Changes the system's accounts or services, through {}, which the sandbox does not allow."},

    {"not-analysed", ACT_ELUDE, 0, CATEGORY_OBFUSCATION, LEVEL_MEDIUM,
     "The code was not fully analysed: {}. Send smaller or plainer code, and data as files."},
};

const struct rule hidden_payload_rule = {
    .name = "hidden-payload",
    .category = CATEGORY_OBFUSCATION,
    .level = LEVEL_HIGH,
    .message = "Hides hostile code behind an encoding. Send the code in plain form.",
};

const struct rule *rule_for(const struct fact *fact)
{
    for (const struct rule *rule = rules; rule < rules + COUNT_OF(rules); rule++)
        if (rule->act == fact->act && (!rule->needs || rule->needs & fact->traits))
            return rule;
    return NULL;
}
