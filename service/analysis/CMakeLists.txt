cordon_layer(analysis USES cordon_runtimes cordon_keys cordon_store PkgConfig::libcurl PkgConfig::zlib)

set(rules_dir "${CMAKE_CURRENT_SOURCE_DIR}/rules")
file(GLOB extractor_sources CONFIGURE_DEPENDS "${rules_dir}/extractor/*.py")
cordon_embed(cordon_analysis extractor_assets BASE "${rules_dir}/extractor" FILES ${extractor_sources})

file(GLOB_RECURSE rule_sources CONFIGURE_DEPENDS "${rules_dir}/*.[ch]" "${rules_dir}/*.py")
set(version_file "${CMAKE_CURRENT_BINARY_DIR}/rules_version.c")
add_custom_command(
    OUTPUT "${version_file}"
    COMMAND "${CMAKE_COMMAND}" "-DSOURCES=${rule_sources}" "-DOUTPUT=${version_file}"
            -P "${rules_dir}/WriteVersion.cmake"
    DEPENDS ${rule_sources} "${rules_dir}/WriteVersion.cmake"
    VERBATIM)
target_sources(cordon_analysis PRIVATE "${version_file}")
