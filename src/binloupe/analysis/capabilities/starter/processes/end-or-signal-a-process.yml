rule:
  meta:
    name: end or signal a process
    namespace: processes
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    mbc:
      - Process::Terminate Process [C0018]
    binloupe/severity: info
  features:
    - or:
      - api: kill
      - api: killpg
      - api: System.Diagnostics.Process::Kill
      - and:
        - api: OpenProcess
        - api: TerminateProcess
