rule:
  meta:
    name: drop a resource as a file and run it
    namespace: files
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Defense Evasion::Obfuscated Files or Information::Embedded Payloads [T1027.009]
    mbc:
      - Execution::Install Additional Program [B0023]
    binloupe/term: dropper
    binloupe/severity: medium
  features:
    - and:
      - or:
        - api: FindResource
        - api: FindResourceEx
      - api: LoadResource
      - api: WriteFile
      - match: start a program
