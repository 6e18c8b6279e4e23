cordon_layer(sessions USES cordon_jobs)
