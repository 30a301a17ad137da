"""Checks a PE file's signatures, and says exactly what was not checked."""

from collections.abc import Iterator

from lief import PE

from binloupe.formats.demangling import text
from binloupe.model.survey import Detail

_LONGEST_CHAIN, _DEEPEST_NESTING = 8, 3
_Flags = PE.Signature.VERIFICATION_FLAGS
NOT_TRUSTED = (
    "not established: the root was compared with no trust store, "
    "and revocation, expiry and time stamps were not checked"
)


def details(binary: PE.Binary) -> Iterator[Detail]:
    signatures = list(binary.signatures)
    if not signatures and binary.cert_dir and binary.cert_dir.size:
        yield Detail("verdict", "broken: the signature cannot be parsed")
    for signature in signatures:
        yield from _one(binary, signature, 0)


def _one(binary: PE.Binary, signature: PE.Signature, depth: int) -> Iterator[Detail]:
    signer = next(iter(signature.signers), None)
    algorithm = signature.digest_algorithm
    matches = bytes(signature.content_info.digest) == binary.authentihash(algorithm)
    flags = signature.check(PE.Signature.VERIFICATION_CHECKS.SKIP_CERT_TIME)
    if flags & _Flags.UNSUPPORTED_ALGORITHM:
        yield Detail("verdict", "unchecked: its algorithm is not supported")
    elif not matches:
        yield Detail("verdict", "broken: the file was changed after it was signed")
    elif flags != _Flags.OK:
        yield Detail("verdict", f"broken: the signer's signature does not hold ({flags.name})")
    else:
        yield Detail("verdict", "intact: the file is as it was signed")
    name = getattr(algorithm, "name", algorithm)
    yield Detail("digest", f"{name} {bytes(signature.content_info.digest).hex()}")
    if signer and signer.cert:
        yield Detail("signer", text(signer.cert.subject))
        yield from _chain(signer.cert, list(signature.certificates))
    yield Detail("trust", NOT_TRUSTED)
    for attribute in signer.unauthenticated_attributes if signer and depth < _DEEPEST_NESTING else ():
        if isinstance(attribute, PE.MsSpcNestedSignature):
            yield from _one(binary, attribute.signature, depth + 1)


def _day(fields: list[int]) -> str:
    return "{:04}-{:02}-{:02}".format(*fields)


def _chain(certificate: PE.x509, bundled: list[PE.x509]) -> Iterator[Detail]:
    for _ in range(_LONGEST_CHAIN):
        dates = f"{_day(certificate.valid_from)} to {_day(certificate.valid_to)}"
        yield Detail(
            "certificate", f"{text(certificate.subject)}; serial {certificate.serial_number.hex()}; {dates}"
        )
        if certificate.issuer == certificate.subject:
            yield Detail("chain", "ends in a self-signed certificate, which anyone can make")
            return
        named = [other for other in bundled if other.subject == certificate.issuer]
        if not named:
            yield Detail(
                "chain", f"each link holds, up to {text(certificate.issuer)}, which the file does not include"
            )
            return
        issuer = next((other for other in named if _issued(other, certificate)), None)
        if issuer is None:
            yield Detail("chain", f"broken: {text(certificate.issuer)} did not sign the certificate above")
            return
        certificate = issuer
    yield Detail("chain", "too long to follow")


def _issued(issuer: PE.x509, certificate: PE.x509) -> bool:
    return not issuer.verify(certificate) & PE.x509.VERIFICATION_FLAGS.BADCERT_NOT_TRUSTED
