rule:
  meta:
    name: XOR data in a loop
    namespace: cryptography
    authors:
      - binloupe
    scopes:
      static: basic block
      dynamic: unsupported
    att&ck:
      - Defense Evasion::Obfuscated Files or Information [T1027]
    mbc:
      - Data::Encode Data::XOR [C0026.002]
    binloupe/severity: info
  features:
    - and:
      - characteristic: tight loop
      - characteristic: nzxor
