"""What all Cortex-M microcontrollers share. Names are CMSIS's."""

from binloupe.model.image import Arch

PROCESSOR, ARCH = Arch.ARM, Arch.THUMB
CORE = "Cortex-M"
EXCEPTIONS = {
    1: "reset", 2: "NMI_Handler", 3: "HardFault_Handler", 4: "MemManage_Handler", 5: "BusFault_Handler",
    6: "UsageFault_Handler", 11: "SVC_Handler", 12: "DebugMon_Handler", 14: "PendSV_Handler", 15: "SysTick_Handler",
}  # fmt: skip
"""By their places in the vector table. The others below `FIRST_INTERRUPT` are reserved, and vendors use them."""
FIRST_INTERRUPT, MOST_VECTORS = 16, 512
TABLE_ALIGNMENT = 0x80
RAM = range(0x1000_0000, 0x4000_0000)
"""Where vendors put it: the architecture's own region starts at 0x20000000."""
PERIPHERALS = range(0x4000_0000, 0x6000_0000)
SYSTEM = range(0xE000_0000, 0xE010_0000)

_BLOCKS = {
    ("ITM", 0xE000_0000): "PORT0",
    ("ITM", 0xE000_0E00): "TER",
    ("ITM", 0xE000_0E40): "TPR",
    ("ITM", 0xE000_0E80): "TCR",
    ("ITM", 0xE000_0FB0): "LAR",
    ("DWT", 0xE000_1000): "CTRL CYCCNT CPICNT EXCCNT SLEEPCNT LSUCNT FOLDCNT PCSR",
    ("SCnSCB", 0xE000_E004): "ICTR ACTLR",
    ("SysTick", 0xE000_E010): "CTRL LOAD VAL CALIB",
    **{
        ("NVIC", 0xE000_E100 + 0x80 * position): " ".join(f"{name}{n}" for n in range(16))
        for position, name in enumerate(("ISER", "ICER", "ISPR", "ICPR", "IABR"))
    },
    ("NVIC", 0xE000_E400): " ".join(f"IPR{n}" for n in range(124)),
    (
        "SCB",
        0xE000_ED00,
    ): "CPUID ICSR VTOR AIRCR SCR CCR SHPR1 SHPR2 SHPR3 SHCSR CFSR HFSR DFSR MMFAR BFAR AFSR",
    ("SCB", 0xE000_ED78): "CLIDR CTR CCSIDR CSSELR CPACR NSACR",
    ("MPU", 0xE000_ED90): "TYPE CTRL RNR RBAR RASR",
    ("CoreDebug", 0xE000_EDF0): "DHCSR DCRSR DCRDR DEMCR",
    ("NVIC", 0xE000_EF00): "STIR",
    ("FPU", 0xE000_EF34): "FPCCR FPCAR FPDSCR MVFR0 MVFR1 MVFR2",
    ("SCB", 0xE000_EF50): "ICIALLU",
    ("SCB", 0xE000_EF58): "ICIMVAU DCIMVAC DCISW DCCMVAU DCCMVAC DCCSW DCCIMVAC DCCISW",
}
REGISTERS = {
    start + 4 * position: f"{block}_{name}"
    for (block, start), names in _BLOCKS.items()
    for position, name in enumerate(names.split())
}


def interrupt_handler(number: int) -> str:
    """Its name until a description of the chip gives a better one."""
    return f"IRQ{number}_Handler"
