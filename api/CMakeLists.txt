set(uses cordon_jobs PkgConfig::libmicrohttpd)
if(TARGET cordon_sessions)
    list(APPEND uses cordon_sessions)
endif()
cordon_layer(api USES ${uses} EXCLUDE "/cli/main\\.c$")
# Routes and commands register themselves, so nothing else would pull their files in.
target_link_options(cordon_api INTERFACE
                    "LINKER:--whole-archive,$<TARGET_FILE:cordon_api>,--no-whole-archive")

set(static "${CMAKE_CURRENT_SOURCE_DIR}/dashboard/static")
file(GLOB_RECURSE static_files CONFIGURE_DEPENDS "${static}/*")
cordon_embed(cordon_api dashboard_assets BASE "${static}" FILES ${static_files})
cordon_embed(cordon_api spec_assets BASE "${PROJECT_SOURCE_DIR}"
             FILES "${PROJECT_SOURCE_DIR}/openapi.yaml")
set(mcp "${CMAKE_CURRENT_SOURCE_DIR}/compat/mcp")
cordon_embed(cordon_api mcp_assets BASE "${mcp}" FILES "${mcp}/tools.json")

add_executable(cordon cli/main.c)
target_link_libraries(cordon PRIVATE cordon_api cordon_instrumentation)
set_target_properties(cordon PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
