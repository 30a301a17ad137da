rule:
  meta:
    name: keep debuggers away
    namespace: anti-analysis
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Defense Evasion::Debugger Evasion [T1622]
    mbc:
      - Anti-Behavioral Analysis::Debugger Evasion [B0002]
    binloupe/term: anti-debugging
    binloupe/severity: medium
  features:
    - or:
      - and:
        - os: macos
        - basic block:
          - and:
            - api: ptrace
            - number: 0x1F = PT_DENY_ATTACH
      - basic block:
        - and:
          - or:
            - api: NtSetInformationThread
            - api: ZwSetInformationThread
          - number: 0x11 = ThreadHideFromDebugger
