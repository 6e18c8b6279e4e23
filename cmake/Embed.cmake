# cordon_embed(TARGET SYMBOL [BASE DIR] [FILES FILE...] [TARGETS TARGET...])
#
# Builds files into TARGET as `const struct asset SYMBOL[]` (see service/base/assets.h). A file is
# named by its path below BASE, and a built target by its file name.
function(cordon_embed target symbol)
    cmake_parse_arguments(arg "" "BASE" "FILES;TARGETS" ${ARGN})
    set(entries "")
    set(inputs "")
    foreach(file IN LISTS arg_FILES)
        file(RELATIVE_PATH name "${arg_BASE}" "${file}")
        list(APPEND entries "${name}|${file}")
        list(APPEND inputs "${file}")
    endforeach()
    foreach(built IN LISTS arg_TARGETS)
        list(APPEND entries "$<TARGET_FILE_NAME:${built}>|$<TARGET_FILE:${built}>")
    endforeach()

    set(output "${CMAKE_CURRENT_BINARY_DIR}/${symbol}.c")
    set(script "${PROJECT_SOURCE_DIR}/cmake/WriteAssets.cmake")
    add_custom_command(
        OUTPUT "${output}"
        COMMAND "${CMAKE_COMMAND}" "-DSYMBOL=${symbol}" "-DENTRIES=${entries}" "-DOUTPUT=${output}"
                -P "${script}"
        DEPENDS ${inputs} ${arg_TARGETS} "${script}"
        VERBATIM)
    target_sources(${target} PRIVATE "${output}")
endfunction()
