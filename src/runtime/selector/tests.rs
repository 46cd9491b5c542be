use super::*;
use crate::device::Version;

/// The software driver comes first, and the first discrete GPU is too old.
fn machine() -> Vec<PhysicalDevice> {
    use DeviceKind::*;
    let listed = [
        ("llvmpipe", Cpu, 0x10005),
        ("Old", Discrete, 0x10de),
        ("Virtio", Virtual, 0x1af4),
        ("Iris", Integrated, 0x8086),
        ("Radeon", Discrete, 0x1002),
        ("GeForce", Discrete, 0x10de),
    ];
    let device = |(index, (name, kind, vendor_id))| PhysicalDevice {
        index,
        vendor_id,
        uuid: Uuid::from_bytes([index as u8; 16]),
        driver_name: if name == "Radeon" { "radv" } else { "other" }.to_owned(),
        api_version: Version::new(1, if name == "Old" { 1 } else { 3 }),
        ..PhysicalDevice::made_up(name, kind)
    };
    listed.into_iter().enumerate().map(device).collect()
}

fn ranking(select: &Select) -> Vec<usize> {
    select.ranking(&machine().iter().collect::<Vec<_>>())
}

#[test]
fn each_selector_ranks_its_matches() {
    let cases: [(&str, &[usize]); 13] = [
        ("best", &[4, 5, 3, 2, 0]),
        ("first", &[0, 2, 3, 4, 5]),
        ("gpu", &[4, 5, 3, 2]),
        ("high-performance", &[4, 5, 2]),
        ("low-power", &[3, 4, 5, 2, 0]),
        ("cpu", &[0]),
        ("2", &[2]),
        ("1", &[]),
        ("gpu:1", &[3]),
        ("uuid:05050505-0505-0505-0505-050505050505", &[5]),
        ("name:intel|nvidia", &[5, 3]),
        ("name:radv|llvm", &[4, 0]),
        ("name:force", &[]),
    ];
    for (text, expected) in cases {
        let select: Select = text.to_uppercase().parse().unwrap();
        assert_eq!(ranking(&select), expected, "{text}");
        assert_eq!(select.to_string(), text);
    }
}

#[test]
fn filters_narrow_a_choice_without_renumbering() {
    let not_amd = |device: &PhysicalDevice| device.vendor_name() != "AMD";
    assert_eq!(ranking(&Select::gpu().filter(not_amd)), [5, 3, 2]);
    assert_eq!(ranking(&Select::nth_gpu(3).filter(not_amd)), [5]);
}

#[test]
fn a_shaders_requirements_narrow_a_choice_and_name_what_is_lacking() {
    let source =
        "#version 450\nlayout(binding = 0) buffer X { double x; };\nvoid main() { x *= x; }";
    let shader = crate::Shader::from_glsl(source).unwrap();
    let select = Select::best().supporting(shader.requirements());
    let mut machine = machine();
    let choose = |machine: &[PhysicalDevice]| select.choose(&machine.iter().collect::<Vec<_>>());
    assert!(choose(&machine).unwrap_err().to_string().contains("shaderFloat64"));
    machine[3].features.set(crate::Feature::ShaderFloat64, true);
    assert_eq!(choose(&machine).unwrap(), 3);
}

#[test]
fn no_match_gives_each_device_its_reason() {
    let machine = machine();
    let error = Select::gpu().choose(&[&machine[0], &machine[1]]).unwrap_err();
    assert_eq!(
        error.to_string(),
        "no device matches `gpu`:\n  0 llvmpipe [cpu]: it is a software driver\n  \
             1 Old [discrete]: it has Vulkan 1.1, and vkrun needs 1.2"
    );
}

#[test]
fn malformed_text_is_refused() {
    for text in ["", "fastest", "-1", "gpu:", "gpu:x", "uuid:12", "name:", "name:a|", "x:1"] {
        assert!(text.parse::<Select>().is_err(), "{text}");
    }
}
