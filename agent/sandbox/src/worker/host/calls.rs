//! The calls for messages, devices and programs. The interface's declaration documents each call.

use std::sync::atomic::Ordering;

use offhost_abi::{DeviceInfo, Handle, ParameterInfo, SymbolInfo, SymbolKind};
use offhost_core::Result;

use super::Tables;
use super::parameters::Slot;
use super::state::HostCall;

fn symbol_kind(raw: u32) -> Result<SymbolKind> {
    SymbolKind::from_raw(raw).ok_or_else(|| error!(InvalidArgument, "{raw} is no kind of symbol"))
}

impl HostCall<'_> {
    pub fn last_error(&mut self, buffer: u64, capacity: u64, length: Slot<u64>) -> Result<()> {
        give_text(&self.memory, &self.host.scratch.last_error, (buffer, capacity), length)
    }

    pub fn last_crashed_kernel(
        &mut self,
        buffer: u64,
        capacity: u64,
        length: Slot<u64>,
    ) -> Result<()> {
        let symbol = self.host.tables.lock().devices.crashed_kernel();
        give_text(&self.memory, symbol, (buffer, capacity), length)
    }

    pub fn path_not_granted(&mut self, path: u64, length: u64) -> Result<()> {
        self.host.common.grants.lock().note_miss(self.memory.bytes_at(path, length, "the path")?);
        Ok(())
    }

    pub fn memory_not_granted(&mut self, length: u64) -> Result<()> {
        self.host.common.refused_bytes.store(length, Ordering::Relaxed);
        Ok(())
    }

    pub fn device_list(&mut self, count: Slot<u32>) -> Result<()> {
        count.set(&self.memory, self.host.tables.lock().devices.count())
    }

    pub fn device_info(&mut self, index: u32, info: Slot<DeviceInfo>) -> Result<()> {
        info.set(&self.memory, self.host.tables.lock().devices.info(index)?)
    }

    pub fn device_open(&mut self, index: u32, device: Slot<Handle>) -> Result<()> {
        let Tables { devices, recorder, .. } = self.host.tables.lock();
        device.set(&self.memory, devices.open(index, recorder)?)
    }

    pub fn device_close(&mut self, device: Handle) -> Result<()> {
        // Closing finds any failure again, and knows what to make of it.
        let _ = self.to(device).let_work_finish();
        let Tables { devices, sites, recorder } = self.host.tables.lock();
        devices.close(device, sites, recorder)
    }

    pub fn program_load(
        &mut self,
        device: Handle,
        image: u64,
        length: u64,
        program: Slot<Handle>,
    ) -> Result<()> {
        let (context, caller) = self.to(device).into_locked()?;
        let loaded = context.load(caller.memory.bytes_at(image, length, "the image")?)?;
        program.set(&self.memory, loaded)
    }

    pub fn program_unload(&mut self, device: Handle, program: Handle) -> Result<()> {
        self.is_clean_up = true;
        self.to(device).let_work_finish()?;
        let (context, mut caller) = self.to(device).into_settled()?;
        context.unload(&mut caller, program)
    }

    pub fn symbol_has(
        &mut self,
        device: Handle,
        program: Handle,
        kind: u32,
        name: u64,
        length: u64,
        found: Slot<u32>,
    ) -> Result<()> {
        let name = self.memory.bytes_at(name, length, "the symbol's name")?;
        let has = self.context(device)?.has_symbol(program, symbol_kind(kind)?, name)?;
        found.set(&self.memory, has.into())
    }

    pub fn symbol_get(
        &mut self,
        device: Handle,
        program: Handle,
        kind: u32,
        name: u64,
        length: u64,
        symbol: Slot<Handle>,
    ) -> Result<()> {
        let (context, mut caller) = self.to(device).into_locked()?;
        let found = context.symbol(&mut caller, program, symbol_kind(kind)?, (name, length))?;
        symbol.set(&self.memory, found)
    }

    pub fn symbol_info(
        &mut self,
        device: Handle,
        symbol: Handle,
        info: Slot<SymbolInfo>,
    ) -> Result<()> {
        let found = self.context(device)?.symbol_info(symbol)?;
        info.set(&self.memory, found)
    }

    pub fn kernel_parameter(
        &mut self,
        device: Handle,
        symbol: Handle,
        index: u32,
        info: Slot<ParameterInfo>,
    ) -> Result<()> {
        let found = self.context(device)?.parameter(symbol, index)?;
        info.set(&self.memory, found)
    }

    pub fn kernel_attribute(
        &mut self,
        device: Handle,
        symbol: Handle,
        attribute: u32,
        value: Slot<u32>,
    ) -> Result<()> {
        let found = self.context(device)?.attribute(Some(symbol), attribute)?;
        value.set(&self.memory, found)
    }

    pub fn device_attribute(
        &mut self,
        device: Handle,
        attribute: u32,
        value: Slot<u32>,
    ) -> Result<()> {
        let found = self.context(device)?.attribute(None, attribute)?;
        value.set(&self.memory, found)
    }
}

fn give_text(
    memory: &offhost_core::GuestMemory<'_>,
    text: &str,
    (buffer, capacity): (u64, u64),
    length: Slot<u64>,
) -> Result<()> {
    memory.write(buffer, &text.as_bytes()[..text.len().min(capacity as usize)], "the buffer")?;
    length.set(memory, text.len() as u64)
}
