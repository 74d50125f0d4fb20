# Sluice's configuration. `sluice check` tries it, and docs/configuration.md lists every key.
# A secret is a value, or one of env:NAME, file:PATH and vault:PATH#field.

catalog: sluice.db
admin: 127.0.0.1:9363 # /healthz, /readyz and /metrics
audit: audit.jsonl # who logged in, and who read what is protected

# vault: # VAULT_ADDR and VAULT_TOKEN work too
#   address: http://127.0.0.1:8200
#   token: env:VAULT_TOKEN

backends:
  events:
    type: clickhouse
    addresses: [127.0.0.1:9000] # the native port
    http_addresses: [127.0.0.1:8123]
    account: {username: sluice, password: "env:SLUICE_PASSWORD"} # for Sluice's own work
    accounts: # the backend account of each user or role
      loaders: {username: etl, password: "env:ETL_PASSWORD"}
  # shop:
  #   type: mysql
  #   addresses: [127.0.0.1:3306]
  #   account: {username: sluice, password: "env:SLUICE_PASSWORD"}
  #   accounts:
  #     loaders: {username: etl, password: "env:ETL_PASSWORD"}

listeners: # where clients connect
  - {protocol: clickhouse, address: "127.0.0.1:9001", backend: events}
  - {protocol: clickhouse-http, address: "127.0.0.1:8124", backend: events}
  # - {protocol: mysql, address: "127.0.0.1:3307", backend: shop}

users: # who logs in to Sluice
  loader: {password: "env:LOADER_PASSWORD", roles: [loaders]}
  # dbadmin: {password: "env:DBADMIN_PASSWORD", roles: [loaders, admin]} # sets access policies

# credentials: # keys that Sluice supplies to s3(), external tables and COPY
#   lake:
#     type: s3
#     endpoint: https://s3.eu-west-1.amazonaws.com
#     secret: vault:secret/lake # access_key and secret_key
#     grants:
#       - {to: [loaders], read: [bucket/], write: [bucket/exports/]}
