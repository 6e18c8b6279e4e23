# The script behind cordon_embed(). ENTRIES is a list of NAME|PATH.
list(SORT ENTRIES)
set(data "")
set(rows "")
set(index 0)
foreach(entry IN LISTS ENTRIES)
    string(REGEX MATCH "^([^|]*)\\|(.*)$" matched "${entry}")
    set(label "${SYMBOL}_${index}")
    string(APPEND data
        "extern const char ${label}[], ${label}_end[];\n"
        "__asm__(\".pushsection .rodata\\n${label}: .incbin \\\"${CMAKE_MATCH_2}\\\"\\n"
        "${label}_end: .byte 0\\n.popsection\");\n")
    string(APPEND rows "    {\"${CMAKE_MATCH_1}\", ${label}, ${label}_end},\n")
    math(EXPR index "${index} + 1")
endforeach()
file(WRITE "${OUTPUT}"
    "#include \"base/assets.h\"\n${data}const struct asset ${SYMBOL}[] = {\n${rows}    {0},\n};\n")
