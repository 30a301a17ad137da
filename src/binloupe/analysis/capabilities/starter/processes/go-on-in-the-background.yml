rule:
  meta:
    name: go on in the background
    namespace: processes
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    mbc:
      - Process::Create Process [C0017]
    binloupe/term: daemonizing
    binloupe/severity: info
  features:
    - or:
      - api: daemon
      - and:
        - api: fork
        - api: setsid
