rule:
  meta:
    name: look up a function while running
    namespace: processes
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Execution::Shared Modules [T1129]
    binloupe/term: dynamic API resolution
    binloupe/severity: info
  features:
    - or:
      - api: GetProcAddress
      - api: LdrGetProcedureAddress
      - api: dlsym
      - api: dlvsym
