rule:
  meta:
    name: change another process with ptrace
    namespace: injection
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Defense Evasion::Process Injection::Ptrace System Calls [T1055.008]
    mbc:
      - Defense Evasion::Process Injection [E1055]
    binloupe/term: ptrace injection
    binloupe/severity: medium
  features:
    - and:
      - os: linux
      - basic block:
        - and:
          - api: ptrace
          - number: 0x10 = PTRACE_ATTACH
      - basic block:
        - and:
          - api: ptrace
          - or:
            - number: 4 = PTRACE_POKETEXT
            - number: 5 = PTRACE_POKEDATA
