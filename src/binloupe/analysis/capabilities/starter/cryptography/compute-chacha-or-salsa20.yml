rule:
  meta:
    name: compute ChaCha or Salsa20
    namespace: cryptography
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Defense Evasion::Obfuscated Files or Information [T1027]
    mbc:
      - Cryptography::Encrypt Data [C0027]
    binloupe/severity: info
  features:
    - or:
      - substring: "expand 32-byte k"
      - and:
        - number: 0x61707865 = expa
        - number: 0x3320646E = nd 3
      - number: 0x3320646E61707865 = expand 3
