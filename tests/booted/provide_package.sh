#!/usr/bin/env bash
# In a tree: leaves the package as /cordon.deb, and installs what the guest cannot fetch for it.
# shellcheck source=scripts/setup.sh
source "$(dirname "$0")/../../scripts/setup.sh"

install_service_packages
install_packages apparmor dbus-user-session libpam-systemd
./run package
mv build/cordon_*.deb /cordon.deb
rm -r build
