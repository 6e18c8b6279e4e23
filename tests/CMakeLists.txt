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
