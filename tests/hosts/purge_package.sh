# shellcheck shell=bash
# In a tree: purges the package, of which only the operator's data and its owner may remain.
set -euo pipefail

apt-get purge -y -qq cordon
test -s /var/lib/cordon/cordon.db
rm -r /var/lib/cordon
left=$(find /etc /usr /var/lib -iname '*cordon*')
if [[ -n $left ]]; then
    echo "The package left these behind: $left" >&2
    exit 1
fi
