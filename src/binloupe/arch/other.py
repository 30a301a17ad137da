"""Any other processor. Its files are read, and its code is not."""

from binloupe.arch.facts import DataModel, Emulation, Encodings, Engines, Files
from binloupe.arch.record import Convention, Processor
from binloupe.model.image import Arch


def _record(name: Arch) -> Processor:
    word = name.pointer_size
    return Processor(
        name=name, spellings={}, family="", word=word, language="", general=(), thread_register="", stack_pointer="",
        conventions={"": Convention(name="unknown", word=word, integers=(), results=(), preserved=())},
        system_calls={"": ()},
        encodings=Encodings(alignments=(1,), no_ops=(), condition_bit=lambda *_: None),
        files=Files(elf=0),
        data_model=DataModel(
            long_double={"": 16}, widest_vector={"": 16}, wide_alignment={"": 0}, padding_aligns={"": False}
        ),
        engines=Engines(),
        emulation=Emulation(
            registers=(), counter="", frame_pointers=(), float_prefix="", start_values={}, system_interrupt=None,
            traps={}
        ),
    )  # fmt: skip


OTHERS = tuple(map(_record, (Arch.OTHER32, Arch.OTHER32BE, Arch.OTHER64, Arch.OTHER64BE)))
