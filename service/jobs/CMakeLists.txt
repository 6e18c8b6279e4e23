cordon_layer(jobs USES cordon_schema cordon_analysis $<TARGET_NAME_IF_EXISTS:cordon_environments>)
