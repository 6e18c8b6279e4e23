# shellcheck shell=bash

# unpack_package NAME DIRECTORY: a Debian package's files, for one whose installation would change
# the host, as a kernel's or AppArmor's does.
unpack_package() {
    [[ ! -d $2 ]] || return 0
    mkdir -p "$2.part"
    (cd "$2.part" && apt-get download -qq "$1" && dpkg-deb -x ./*.deb . && rm ./*.deb)
    mv "$2.part" "$2"
}
