rule:
  meta:
    name: have every program load a library
    namespace: persistence
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Persistence::Hijack Execution Flow::Dynamic Linker Hijacking [T1574.006]
    binloupe/term: ld.so.preload hijacking
    binloupe/severity: high
  features:
    - and:
      - or:
        - match: write to a file
        - and:
          - match: open or create a file
          - api: fprintf
        - match: copy or move a file
      - string: "/etc/ld.so.preload"
      - count(basic blocks): 60 or fewer
        description: the loader's own main function reads this file
