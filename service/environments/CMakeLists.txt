cordon_layer(environments USES cordon_runtimes cordon_store PkgConfig::libcurl)

file(GLOB scripts CONFIGURE_DEPENDS inside/*.py)
cordon_embed(cordon_environments builder_assets BASE "${CMAKE_CURRENT_SOURCE_DIR}/inside" FILES ${scripts})
