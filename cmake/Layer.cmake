# cordon_layer(DIRECTORY [USES LIBRARY...] [EXCLUDE REGEX])
#
# Makes the library cordon_NAME from the C files below DIRECTORY, where NAME is its last part. The
# headers are found as "NAME/…" through a directory that holds nothing else, so the compiler lets a
# layer include only the layers that it uses.
function(cordon_layer directory)
    cmake_parse_arguments(arg "" "EXCLUDE" "USES" ${ARGN})
    cmake_path(GET directory FILENAME name)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}" "${directory}/*.c")
    if(arg_EXCLUDE)
        list(FILTER sources EXCLUDE REGEX "${arg_EXCLUDE}")
    endif()
    set(include_dir "${PROJECT_BINARY_DIR}/include/${name}")
    file(MAKE_DIRECTORY "${include_dir}")
    file(CREATE_LINK "${PROJECT_SOURCE_DIR}/${directory}" "${include_dir}/${name}" SYMBOLIC)

    add_library(cordon_${name} STATIC ${sources})
    target_include_directories(cordon_${name} PUBLIC "${include_dir}")
    target_link_libraries(cordon_${name} PUBLIC ${arg_USES} PRIVATE cordon_instrumentation)
endfunction()

# cordon_embed(LAYER SYMBOL DIRECTORY FILE_OR_PATTERN... [EXCLUDE REGEX] [TARGETS TARGET...])
#
# Builds files into a layer as `const struct asset SYMBOL[]` (see service/base/assets.h). A file is
# named by its path below DIRECTORY, and a built target by its file name. A pattern also matches in
# subdirectories.
function(cordon_embed layer symbol directory)
    cmake_parse_arguments(arg "" "EXCLUDE" "TARGETS" ${ARGN})
    cmake_path(ABSOLUTE_PATH directory)
    set(inputs "")
    set(data "")
    set(rows "")
    foreach(pattern IN LISTS arg_UNPARSED_ARGUMENTS)
        set(found "${directory}/${pattern}")
        if(pattern MATCHES "[*]")
            file(GLOB_RECURSE found CONFIGURE_DEPENDS "${found}")
        endif()
        list(APPEND inputs ${found})
    endforeach()
    if(arg_EXCLUDE)
        list(FILTER inputs EXCLUDE REGEX "${arg_EXCLUDE}")
    endif()

    set(index 0)
    foreach(input IN LISTS inputs arg_TARGETS)
        if(TARGET "${input}")
            set(name "$<TARGET_FILE_NAME:${input}>")
            set(input "$<TARGET_FILE:${input}>")
        else()
            file(RELATIVE_PATH name "${directory}" "${input}")
        endif()
        math(EXPR index "${index} + 1")
        set(label ${symbol}_${index})
        string(APPEND data
            "extern const char ${label}[], ${label}_end[];\n"
            "__asm__(\".pushsection .rodata\\n${label}: .incbin \\\"${input}\\\"\\n"
            "${label}_end: .byte 0\\n.popsection\");\n")
        string(APPEND rows "    {\"${name}\", ${label}, ${label}_end},\n")
    endforeach()

    # The compiler does not report .incbin files as dependencies, so the source is copied afresh
    # whenever one of them changes.
    set(source "${PROJECT_BINARY_DIR}/assets/${symbol}.c")
    file(GENERATE OUTPUT "${source}.in" CONTENT
         "#include \"base/assets.h\"\n${data}const struct asset ${symbol}[] = {\n${rows}    {0},\n};\n")
    add_custom_command(OUTPUT "${source}" DEPENDS "${source}.in" ${inputs} ${arg_TARGETS}
                       COMMAND "${CMAKE_COMMAND}" -E copy "${source}.in" "${source}" VERBATIM)
    target_sources(cordon_${layer} PRIVATE "${source}")
endfunction()
