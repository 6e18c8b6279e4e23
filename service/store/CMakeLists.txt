cordon_layer(store USES cordon_base PkgConfig::sqlite3)

file(GLOB migrations CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/migrations/*.sql")
cordon_embed(cordon_store migration_assets BASE "${PROJECT_SOURCE_DIR}/migrations" FILES ${migrations})
