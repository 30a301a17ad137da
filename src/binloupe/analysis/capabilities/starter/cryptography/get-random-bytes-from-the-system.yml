rule:
  meta:
    name: get random bytes from the system
    namespace: cryptography
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    mbc:
      - Cryptography::Generate Pseudo-random Sequence::Use API [C0021.003]
    binloupe/term: CSPRNG
    binloupe/severity: info
  features:
    - or:
      - api: CryptGenRandom
      - api: BCryptGenRandom
      - api: SystemFunction036
      - api: ProcessPrng
      - api: getrandom
      - api: getentropy
      - api: arc4random_buf
      - api: SecRandomCopyBytes
      - api: CCRandomGenerateBytes
      - api: RAND_bytes
      - string: "/dev/urandom"
