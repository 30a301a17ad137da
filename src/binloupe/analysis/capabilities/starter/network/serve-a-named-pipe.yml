rule:
  meta:
    name: serve a named pipe
    namespace: network
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    mbc:
      - Communication::Interprocess Communication::Create Pipe [C0003.001]
    binloupe/severity: info
  features:
    - or:
      - api: CreateNamedPipe
      - api: mkfifo
      - api: mkfifoat
