rule:
  meta:
    name: compute MD5
    namespace: cryptography
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    mbc:
      - Cryptography::Cryptographic Hash::MD5 [C0029.001]
    binloupe/severity: info
  features:
    - 2 or more:
      - number: 0xD76AA478
      - number: 0xE8C7B756
      - number: 0x242070DB
      - number: 0x28955B88 = the first, negated
      - number: 0x173848AA = the second, negated
      - offset: -0x28955B88
      - offset: -0x173848AA
