web: tocsin api
worker: tocsin worker
