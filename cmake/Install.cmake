# `cmake --install` and the Debian package. The binary carries all that it needs to serve.
include(GNUInstallDirs)

install(TARGETS cordon)
install(FILES docs/cordon.1 DESTINATION "${CMAKE_INSTALL_MANDIR}/man1")
install(DIRECTORY docs/ DESTINATION "${CMAKE_INSTALL_DOCDIR}" PATTERN cordon.1 EXCLUDE)
install(FILES CHANGELOG.md openapi.yaml DESTINATION "${CMAKE_INSTALL_DOCDIR}")
install(DIRECTORY deploy DESTINATION "${CMAKE_INSTALL_DATADIR}/cordon" PATTERN debian EXCLUDE)
# systemd looks in lib/, whatever the architecture.
install(FILES deploy/systemd/cordon.service DESTINATION lib/systemd/system)
install(FILES deploy/systemd/sysusers.conf DESTINATION lib/sysusers.d RENAME cordon.conf)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The Cordon project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Runs untrusted code in a sandbox, over HTTP")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "Cordon runs Python, JavaScript, C and other languages within limits and with\nno network but the hosts that you allow, and judges code before it runs.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA "${PROJECT_SOURCE_DIR}/deploy/debian/postinst"
                                       "${PROJECT_SOURCE_DIR}/deploy/debian/prerm")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "python3 (>= 3.10), python3-ipython, python3-cloudpickle")

# It recommends what ./run installs for programs.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS scripts/setup.sh)
file(READ scripts/setup.sh setup_script)
string(REGEX MATCH "SANDBOX_PACKAGES=\\(([^)]*)\\)" matched "${setup_script}")
string(REGEX MATCHALL "[^ \n\"]+" recommended "${CMAKE_MATCH_1}")
list(TRANSFORM recommended REPLACE "\\|" " | ")
list(JOIN recommended ", " CPACK_DEBIAN_PACKAGE_RECOMMENDS)

include(CPack)
