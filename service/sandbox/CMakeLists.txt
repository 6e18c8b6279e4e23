# What runs inside templates and sandboxes needs libc alone, and is never instrumented.
file(GLOB inside_sources CONFIGURE_DEPENDS inside/*.c)
foreach(shared alloc buffer clock error io strings text wire)
    list(APPEND inside_sources ../base/${shared}.c)
endforeach()
add_library(cordon_inside STATIC ${inside_sources} cpus.c dns.c protocol.c)
target_include_directories(cordon_inside PUBLIC "${PROJECT_BINARY_DIR}/include/base"
                                                "${PROJECT_BINARY_DIR}/include/sandbox")
target_compile_options(cordon_inside PUBLIC -fvisibility=hidden -ffunction-sections)
target_link_options(cordon_inside PUBLIC -s LINKER:--gc-sections)

add_executable(cordon-template programs/template_main.c)
target_link_libraries(cordon-template PRIVATE cordon_inside)
# Every run but Python's starts as a fork of this, which costs less with no library mapped.
include(CheckLinkerFlag)
check_linker_flag(C -static-pie HAVE_STATIC_LIBC)
if(HAVE_STATIC_LIBC)
    target_link_libraries(cordon-template PRIVATE -static-pie) # As an option, -pie would follow it.
endif()

add_library(cordon-shim MODULE programs/shim.c programs/shim_acts.c programs/shim_cpus.c
                               programs/shim_exec.c programs/shim_python.c)
target_link_libraries(cordon-shim PRIVATE cordon_inside)
# Every program maps this as it starts, in two parts where it would otherwise have four.
target_link_options(cordon-shim PRIVATE LINKER:-z,noseparate-code)

add_executable(cordon-probe programs/probe.c)
target_link_libraries(cordon-probe PRIVATE cordon_inside)
