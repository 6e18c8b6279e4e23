cordon_layer(runtimes USES cordon_sandbox EXCLUDE "/runtimes/inside/")

# Built for the stable ABI and linked to no libpython, so it loads into any Python from 3.10 on.
pkg_check_modules(python3 REQUIRED python3)
add_library(cordon-python MODULE inside/native.c)
set_target_properties(cordon-python PROPERTIES OUTPUT_NAME native PREFIX "" SUFFIX .abi3.so)
target_include_directories(cordon-python SYSTEM PRIVATE ${python3_INCLUDE_DIRS})
target_link_libraries(cordon-python PRIVATE cordon_inside)

file(GLOB_RECURSE scripts CONFIGURE_DEPENDS inside/*.py inside/*.js inside/*.sh)
cordon_embed(cordon_runtimes runtime_assets BASE "${CMAKE_CURRENT_SOURCE_DIR}/inside" FILES ${scripts}
             TARGETS cordon-probe cordon-python cordon-shim cordon-template)

file(GLOB definitions CONFIGURE_DEPENDS definitions/*.json)
cordon_embed(cordon_runtimes language_assets BASE "${CMAKE_CURRENT_SOURCE_DIR}/definitions"
             FILES ${definitions})
