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

/// The ranking of `visible` on a software driver and GPUs of these vendors. Their PCI addresses
/// fall.
fn visible(vendors: &[u32], variables: &[(&str, &str)]) -> Vec<usize> {
    let gpu = |(index, &vendor_id): (usize, &u32)| PhysicalDevice {
        index,
        vendor_id,
        uuid: Uuid::from_bytes([0xa0 + index as u8; 16]),
        pci_address: Some([0, 100 - index as u32, 0, 0]),
        ..PhysicalDevice::made_up("card", DeviceKind::Discrete)
    };
    let mut devices = vec![PhysicalDevice::made_up("llvmpipe", DeviceKind::Cpu)];
    devices.extend((1..).zip(vendors).map(gpu));
    let value = |name: &str| {
        let set = variables.iter().find(|it| name == format!("{}_VISIBLE_DEVICES", it.0));
        set.map(|it| it.1.to_owned())
    };
    Select::new(Choice::Visible(Visibility::new(value))).ranking(&Vec::from_iter(&devices))
}

#[test]
fn visible_follows_cudas_list_in_the_order_of_the_bus() {
    let cases: [(&str, &[usize]); 10] = [
        ("0", &[3, 0]),
        ("1,2,0", &[2, 1, 3, 0]),
        (" 2 , 0", &[1, 3, 0]),
        ("0,7,1", &[3, 0]),
        ("GPU-a2a2a2a2-a2a2-a2a2-a2a2-a2a2a2a2a2a2,0", &[2, 3, 0]),
        ("GPU-A1", &[1, 0]),
        ("GPU-a", &[0]),
        ("", &[0]),
        ("-1", &[0]),
        ("NoDevFiles", &[0]),
    ];
    for (list, expected) in cases {
        assert_eq!(visible(&[0x10de; 3], &[("CUDA", list)]), expected, "{list}");
    }
    assert_eq!(visible(&[0x10de; 3], &[]), [1, 2, 3, 0]);
    assert_eq!(visible(&[], &[("CUDA", "3")]), [0]);
}

#[test]
fn visible_gives_each_vendor_its_own_variables() {
    let (amd, nvidia, intel) = (0x1002, 0x10de, 0x8086);
    assert_eq!(visible(&[amd; 3], &[("ROCR", "2,0"), ("HIP", "1")]), [3, 0]);
    assert_eq!(visible(&[amd; 3], &[("CUDA", "1")]), [2, 0]);
    assert_eq!(visible(&[amd; 3], &[("CUDA", "1"), ("HIP", "2")]), [1, 0]);
    assert_eq!(visible(&[intel, amd, nvidia], &[("CUDA", "0")]), [3, 1, 2, 0]);
    assert_eq!(visible(&[nvidia, amd], &[("HIP", "0")]), [2, 1, 0]);
}
