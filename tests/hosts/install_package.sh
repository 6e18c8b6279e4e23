# shellcheck shell=bash
# In a tree: installs the package that /cordon has built, and deletes that checkout.
set -euo pipefail

# Only its tool is used, with which the package makes its user.
apt-get install -y -qq --no-install-recommends systemd >/dev/null
dpkg --purge cordon 2>/dev/null
! id cordon &>/dev/null || userdel cordon

apt-get install -y -qq /cordon/build/cordon_*.deb
rm -r /cordon
dpkg --verify cordon
systemd-analyze verify --man=no cordon.service
# As the unit's StateDirectory= would.
install -d -o cordon -g cordon -m 700 /var/lib/cordon
