cmake_minimum_required(VERSION 3.22)
project(cordon VERSION 2.0.0 LANGUAGES C)

option(CORDON_TESTS "Build the unit tests and the programs that other tests need" OFF)
option(CORDON_WERROR "Treat warnings as errors" OFF)
set(CORDON_SANITIZE "" CACHE STRING "Sanitizers for the service, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
include(CheckPIESupported)
check_pie_supported()

add_compile_definitions(_GNU_SOURCE CORDON_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wvla -Wstrict-prototypes
                    -Wmissing-prototypes -Wno-missing-field-initializers -Wno-format-truncation
                    -Wno-unknown-warning-option -fstack-protector-strong -fstack-clash-protection)
add_link_options(LINKER:-z,relro,-z,now,-z,noexecstack,--as-needed)
if(CORDON_WERROR)
    add_compile_options(-Werror)
endif()

# Code that runs inside sandboxes is built without this: a sanitizer's runtime cannot be loaded
# into a program that was not linked with it.
add_library(cordon_instrumentation INTERFACE)
if(CORDON_SANITIZE)
    target_compile_options(cordon_instrumentation INTERFACE -fsanitize=${CORDON_SANITIZE}
                           -fno-sanitize-recover=all -fno-omit-frame-pointer)
    target_link_options(cordon_instrumentation INTERFACE -fsanitize=${CORDON_SANITIZE})
    if(CORDON_SANITIZE STREQUAL "thread")
        target_sources(cordon_instrumentation INTERFACE tests/races/jansson_free.c)
    endif()
elseif(NOT CMAKE_BUILD_TYPE STREQUAL "Debug")
    add_compile_options(-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2)
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
foreach(library gnutls jansson libcurl libidn2 libmicrohttpd libpq libseccomp libzip
                nettle openssl sqlite3 zlib)
    pkg_check_modules(${library} REQUIRED IMPORTED_TARGET ${library})
endforeach()

include(cmake/Layer.cmake)

# The layers, from the bottom up. Code in inside/ and programs/ runs in sandboxes, and is built apart.
cordon_layer(service/base USES PkgConfig::jansson PkgConfig::nettle Threads::Threads)
cordon_layer(service/store USES cordon_base PkgConfig::libpq PkgConfig::openssl PkgConfig::sqlite3
             PkgConfig::zlib)
cordon_layer(service/nodes USES cordon_store)
cordon_layer(service/keys USES cordon_nodes)
cordon_layer(service/sandbox USES cordon_base PkgConfig::libseccomp EXCLUDE "/(inside|programs)/")
cordon_layer(service/network USES cordon_sandbox cordon_keys PkgConfig::libcurl PkgConfig::libidn2
             PkgConfig::libmicrohttpd PkgConfig::openssl PkgConfig::zlib)
cordon_layer(service/exec USES cordon_network)
cordon_layer(service/host USES cordon_exec)
cordon_layer(service/languages USES cordon_host EXCLUDE "/inside/")
cordon_layer(service/schema USES cordon_languages cordon_keys)
cordon_layer(service/analysis USES cordon_languages cordon_keys PkgConfig::libcurl PkgConfig::zlib)
cordon_layer(service/environments USES cordon_languages cordon_nodes PkgConfig::libcurl)
cordon_layer(service/jobs USES cordon_schema cordon_analysis cordon_environments)
cordon_layer(service/sessions USES cordon_jobs)
cordon_layer(api USES cordon_sessions PkgConfig::gnutls PkgConfig::libmicrohttpd PkgConfig::libzip
             PkgConfig::zlib m
             EXCLUDE "/cli/main\\.c$")
# Routes and commands register themselves, so nothing else would pull their files in.
target_link_options(cordon_api INTERFACE
                    "LINKER:--whole-archive,$<TARGET_FILE:cordon_api>,--no-whole-archive")

add_executable(cordon api/cli/main.c)
target_link_libraries(cordon PRIVATE cordon_api cordon_instrumentation)

add_subdirectory(service/sandbox)

# This module is built for the stable ABI and links no libpython, so any Python from 3.10 on loads it.
pkg_check_modules(python3 REQUIRED python3)
add_library(cordon-python MODULE service/languages/inside/native.c
                                 service/languages/inside/native_columns.c
                                 service/languages/inside/interpreter.c)
set_target_properties(cordon-python PROPERTIES OUTPUT_NAME native PREFIX "" SUFFIX .so)
target_include_directories(cordon-python SYSTEM PRIVATE ${python3_INCLUDE_DIRS})
target_link_libraries(cordon-python PRIVATE cordon_inside)

add_library(cordon-node MODULE service/languages/inside/node_addon.c
                               service/languages/inside/interpreter.c)
set_target_properties(cordon-node PROPERTIES OUTPUT_NAME session PREFIX "" SUFFIX .node)
target_link_libraries(cordon-node PRIVATE cordon_inside Threads::Threads)

# The first python3 on PATH may be a virtual environment's, which lacks the system's yaml module.
find_program(SYSTEM_PYTHON python3 HINTS /usr/bin REQUIRED)
add_custom_command(
    OUTPUT openapi.json
    COMMAND "${SYSTEM_PYTHON}" -c
            "import json, sys, yaml; json.dump(yaml.safe_load(open(sys.argv[1], 'rb')), open(sys.argv[2], 'w'))"
            "${PROJECT_SOURCE_DIR}/openapi.yaml" openapi.json
    DEPENDS openapi.yaml
    VERBATIM)

cordon_embed(store migration_assets migrations *.sql EXCLUDE /migrations/postgresql/)
cordon_embed(store postgresql_migration_assets migrations/postgresql *.sql)
cordon_embed(languages language_assets service/languages/definitions *.json)
cordon_embed(languages runtime_assets service/languages/inside *.py *.js *.rb *.sh
             TARGETS cordon-python cordon-node)
cordon_embed(host program_assets . TARGETS cordon-probe cordon-shim cordon-template)
cordon_embed(analysis extractor_assets service/analysis/rules/extractor *.py)
cordon_embed(environments builder_assets service/environments/inside *.py)
cordon_embed(api dashboard_assets api/dashboard/static *)
cordon_embed(api mcp_assets api/compat/mcp tools.json)
cordon_embed(api spec_assets "${PROJECT_SOURCE_DIR}" openapi.yaml)
cordon_embed(api json_spec_assets "${PROJECT_BINARY_DIR}" openapi.json)

# The rules' version is a digest of their source, so that a changed rule never reuses an old verdict.
file(GLOB_RECURSE rule_sources service/analysis/rules/*.[ch] service/analysis/rules/*.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${rule_sources})
foreach(source IN LISTS rule_sources)
    file(SHA256 "${source}" digest)
    string(SHA256 rules_version "${rules_version}${digest}")
endforeach()
set_source_files_properties(service/analysis/rules/rules.c PROPERTIES
                            COMPILE_DEFINITIONS RULES_VERSION="${rules_version}")

include(cmake/Install.cmake)

if(CORDON_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
