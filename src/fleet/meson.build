# A supervisor that runs in the place: cordon-envoy and cordon-station.
