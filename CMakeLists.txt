cmake_minimum_required(VERSION 3.22)
project(cordon VERSION 1.0.0 LANGUAGES C)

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
foreach(library jansson libcurl libmicrohttpd libseccomp nettle sqlite3 zlib)
    pkg_check_modules(${library} REQUIRED IMPORTED_TARGET ${library})
endforeach()

include(cmake/Embed.cmake)
include(cmake/Layer.cmake)

foreach(layer service/base service/store service/keys service/sandbox service/runtimes
              service/schema service/analysis service/environments service/jobs service/sessions api)
    add_subdirectory(${layer})
endforeach()

include(cmake/Install.cmake)

if(CORDON_TESTS)
    enable_testing()
    add_subdirectory(tests)
endif()
