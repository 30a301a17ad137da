rule:
  meta:
    name: dump the memory of the logon process
    namespace: collection
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Credential Access::OS Credential Dumping::LSASS Memory [T1003.001]
    binloupe/term: LSASS dump
    binloupe/severity: high
  features:
    - and:
      - api: MiniDumpWriteDump
      - string: /^lsass(\.exe)?$/i
