rule:
  meta:
    name: replace the code of a new process
    namespace: injection
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Defense Evasion::Process Injection::Process Hollowing [T1055.012]
    mbc:
      - Defense Evasion::Process Injection [E1055]
    binloupe/term: process hollowing
    binloupe/severity: high
  features:
    - and:
      - match: write into another process
      - match: start a program
      - or:
        - api: SetThreadContext
        - api: Wow64SetThreadContext
        - api: NtSetContextThread
      - or:
        - api: ResumeThread
        - api: NtResumeThread
