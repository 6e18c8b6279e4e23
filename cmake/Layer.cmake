# cordon_layer(NAME [USES LIBRARY...] [EXCLUDE REGEX])
#
# Makes the library cordon_NAME from the C files below the current directory. Its headers are found
# as "NAME/…" through a directory that holds nothing else, so a layer can include only the layers
# that it uses.
function(cordon_layer name)
    cmake_parse_arguments(arg "" "EXCLUDE" "USES" ${ARGN})
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
    if(arg_EXCLUDE)
        list(FILTER sources EXCLUDE REGEX "${arg_EXCLUDE}")
    endif()
    set(include_dir "${PROJECT_BINARY_DIR}/include/${name}")
    file(MAKE_DIRECTORY "${include_dir}")
    file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}" "${include_dir}/${name}" SYMBOLIC)

    add_library(cordon_${name} STATIC ${sources})
    target_include_directories(cordon_${name} PUBLIC "${include_dir}")
    target_link_libraries(cordon_${name} PUBLIC ${arg_USES} PRIVATE cordon_instrumentation)
endfunction()
