rule:
  meta:
    name: compute SHA-256
    namespace: cryptography
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    mbc:
      - Cryptography::Cryptographic Hash::SHA256 [C0029.003]
    binloupe/severity: info
  features:
    - or:
      - mnemonic: sha256rnds2
      - mnemonic: sha256h
      - bytes: 98 2F 8A 42 91 44 37 71 CF FB C0 B5 = the round constants
      - and:
        - number: 0x428A2F98
        - number: 0x71374491
