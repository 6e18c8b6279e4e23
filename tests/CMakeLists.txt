pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)

# unit/LAYER/test_NAME.c is a test program that links that layer.
file(GLOB unit_tests CONFIGURE_DEPENDS unit/*/test_*.c)
foreach(source IN LISTS unit_tests)
    string(REGEX MATCH "([^/]+)/test_([^/]+)\\.c$" matched "${source}")
    set(test test_${CMAKE_MATCH_1}_${CMAKE_MATCH_2})
    add_executable(${test} "${source}")
    target_include_directories(${test} PRIVATE unit)
    target_link_libraries(${test} PRIVATE cordon_${CMAKE_MATCH_1} cordon_instrumentation PkgConfig::cmocka)
    add_test(NAME ${test} COMMAND ${test})
endforeach()

# The service with protections taken away, against which the tests of containment must fail.
add_executable(cordon-weakened weakened/weakened.c ../api/cli/main.c)
target_link_libraries(cordon-weakened PRIVATE cordon_api cordon_instrumentation)
set_target_properties(cordon-weakened PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
foreach(wrapped rootfs_spec_encode execute filter_compile landlock_abi sandbox_create sandbox_limit
                system_root_add_variables template_start watch)
    target_link_options(cordon-weakened PRIVATE "LINKER:--wrap=${wrapped}")
endforeach()

# fuzz/fuzz_NAME.c is linked only where libFuzzer is at hand, and otherwise just compiled.
file(GLOB fuzz_targets CONFIGURE_DEPENDS fuzz/fuzz_*.c)
foreach(source IN LISTS fuzz_targets)
    get_filename_component(target "${source}" NAME_WE)
    if(CORDON_SANITIZE MATCHES "fuzzer-no-link")
        add_executable(${target} "${source}")
        target_link_options(${target} PRIVATE -fsanitize=fuzzer)
    else()
        add_library(${target} OBJECT "${source}")
    endif()
    target_link_libraries(${target} PRIVATE cordon_api cordon_instrumentation)
endforeach()
if(CORDON_SANITIZE MATCHES "fuzzer-no-link")
    foreach(wrapped analysis_judge environments_put lifecycle_admit language_is_installed posix_spawn
                    registry_check_room)
        target_link_options(fuzz_http PRIVATE "LINKER:--wrap=${wrapped}")
    endforeach()
endif()
