rule:
  meta:
    name: walk the loader's list of modules
    namespace: anti-analysis
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Execution::Shared Modules [T1129]
    binloupe/term: PEB walking
    binloupe/severity: low
  features:
    - and:
      - os: windows
      - characteristic: peb access
      - characteristic: loop
      - or:
        - and:
          - arch: i386
          - offset: 0xC = Ldr
          - or:
            - offset: 0x14 = InMemoryOrderModuleList
            - offset: 0x1C = InInitializationOrderModuleList
        - and:
          - arch: amd64
          - offset: 0x18 = Ldr
          - or:
            - offset: 0x20 = InMemoryOrderModuleList
            - offset: 0x30 = InInitializationOrderModuleList
