# Writes rules_version() to OUTPUT, as a digest of the contents of SOURCES.
set(digests "")
foreach(source IN LISTS SOURCES)
    file(SHA256 "${source}" digest)
    string(APPEND digests "${digest}")
endforeach()
string(SHA256 version "${digests}")
string(SUBSTRING "${version}" 0 16 version)
file(WRITE "${OUTPUT}"
    "#include \"analysis/rules/rules.h\"\n"
    "const char *rules_version(void) { return \"${version}\"; }\n")
