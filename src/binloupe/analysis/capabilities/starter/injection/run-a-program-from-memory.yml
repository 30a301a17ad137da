rule:
  meta:
    name: run a program from memory
    namespace: injection
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Defense Evasion::Reflective Code Loading [T1620]
    binloupe/term: fileless execution, reflective loading
    binloupe/severity: medium
  features:
    - or:
      - and:
        - api: memfd_create
        - or:
          - api: fexecve
          - api: execveat
      - and:
        - api: NSCreateObjectFileImageFromMemory
        - api: NSLinkModule
      - and:
        - api: System.Reflection.Assembly::Load
        - api: System.Reflection.MethodBase::Invoke
        - api: System.Convert::FromBase64String
