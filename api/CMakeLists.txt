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

# The first python3 on PATH may be a virtual environment's, which lacks the system's yaml module.
find_program(SYSTEM_PYTHON python3 HINTS /usr/bin REQUIRED)
set(spec_json "${CMAKE_CURRENT_BINARY_DIR}/openapi.json")
add_custom_command(
    OUTPUT "${spec_json}"
    COMMAND "${SYSTEM_PYTHON}" -c
            "import json, sys, yaml; json.dump(yaml.safe_load(open(sys.argv[1], 'rb')), open(sys.argv[2], 'w'))"
            "${PROJECT_SOURCE_DIR}/openapi.yaml" "${spec_json}"
    DEPENDS "${PROJECT_SOURCE_DIR}/openapi.yaml"
    VERBATIM)
cordon_embed(cordon_api json_spec_assets BASE "${CMAKE_CURRENT_BINARY_DIR}" FILES "${spec_json}")

set(mcp "${CMAKE_CURRENT_SOURCE_DIR}/compat/mcp")
cordon_embed(cordon_api mcp_assets BASE "${mcp}" FILES "${mcp}/tools.json")

add_executable(cordon cli/main.c)
target_link_libraries(cordon PRIVATE cordon_api cordon_instrumentation)
set_target_properties(cordon PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
