# One server and AGENTS agents (1) under libvirt, on a network with no way out. Each boots
# from the user data that `make test-vm` gives its guests. `make vagrant` makes the box first.
root = __dir__
image = "#{root}/.tools/images/vm"
seeds = "#{root}/bin/vagrant"
binary = "#{root}/bin/appliance"
kvm = ENV["ACCEL"] == "kvm"
names = ["server-1"] + (1..Integer(ENV.fetch("AGENTS", "1"))).map { |i| "agent-#{i}" }

Vagrant.configure("2") do |config|
  config.vm.box = "appliance-blank"
  config.vm.box_url = "file://#{root}/.tools/images/vm/box"
  config.vm.boot_timeout = 1800
  config.vm.synced_folder ".", "/vagrant", disabled: true
  config.vm.allow_fstab_modification = false
  config.ssh.username = "debian"
  config.ssh.insert_key = false

  names.each_with_index do |name, i|
    # libvirt's own user must be able to read the disk.
    unless File.exist?("#{seeds}/#{name}.iso") && File.mtime("#{seeds}/#{name}.iso") > File.mtime(binary)
      system("#{root}/tests/vm/seed.sh", seeds, name, binary, "file:///opt/appliance", exception: true)
      File.chmod(0o711, seeds)
    end

    config.vm.define name do |machine|
      machine.ssh.private_key_path = "#{seeds}/key"
      machine.vm.provider :libvirt do |libvirt|
        libvirt.cpus = 2
        libvirt.memory = 3072
        libvirt.graphics_type = "none"
        libvirt.kernel = "#{image}/vmlinuz"
        libvirt.initrd = "#{image}/initrd.img"
        libvirt.cmd_line = "root=/dev/vda rw console=ttyS0 quiet"
        unless kvm
          # scripts/qemu.sh has the reasons.
          libvirt.driver = "qemu"
          libvirt.cpu_mode = "custom"
          libvirt.cpu_model = "Westmere"
          libvirt.cmd_line += " mitigations=off tsc=reliable tsc_early_khz=12000000 norandmaps"
        end
        libvirt.random model: "random"
        # Debian's cloud kernel has no driver for SATA.
        libvirt.storage :file, device: :cdrom, bus: "ide", path: "#{seeds}/#{name}.iso"
        libvirt.management_network_name = "appliance"
        libvirt.management_network_address = "10.77.0.0/24"
        libvirt.management_network_mode = "none"
        libvirt.management_network_mac = format("52:54:00:77:00:%02x", i + 1)
      end

      # The set-up retries until the binary is there.
      machine.vm.provision "file", source: binary, destination: "/var/tmp/appliance"
      machine.vm.provision "file", source: "#{root}/tests/vm/inventory.sh", destination: "/var/tmp/inventory.sh"
      machine.vm.provision "shell", inline: <<~SHELL
        set -e
        until journalctl --unit=appliance-setup | grep -q 'download of binary.url failed'; do sleep 1; done
        test -e /root/inventory || sh /var/tmp/inventory.sh >/root/inventory
        mv /var/tmp/appliance /opt/appliance
        until test -x /usr/local/bin/appliance; do sleep 1; done
        /usr/local/bin/appliance status --wait 2>&1
      SHELL
    end
  end
end
